-- Removes chunks that a failed load has written. A full server may have evicted its lock, so it is
-- enough that nobody else holds that, and that no other load has written an index since.
local token, index_digest = unpack(ARGV)

local holder, index = redis.call('GET', KEYS[1]), redis.call('GET', KEYS[2])
if (holder and holder ~= token) or redis.sha1hex(index or '') ~= index_digest then
  return 0
end
return redis.call('DEL', unpack(KEYS, 3))
