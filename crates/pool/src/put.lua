-- Sets a key for the holder of a lock, or removes it if the value is empty. Returns -1 to anyone
-- else, and otherwise how many keys changed.
local lock_key, key = unpack(KEYS)
local token, value, milliseconds = unpack(ARGV)

if redis.call('GET', lock_key) ~= token then
  return -1
elseif value == '' then
  return redis.call('DEL', key)
elseif key == lock_key then
  -- Unlike SET, this is allowed on a full server.
  redis.call('EXPIRE', key, milliseconds / 1000)
elseif milliseconds then
  redis.call('SET', key, value, 'PX', milliseconds)
else
  redis.call('SET', key, value)
end
return 1
