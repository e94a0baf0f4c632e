-- Replaces the header, if it is still the one that was read. An empty text stands for none.
local old, new = unpack(ARGV)
if (redis.call('GET', KEYS[1]) or '') ~= old then
  return 0
end
redis.call('SET', KEYS[1], new)
return 1
