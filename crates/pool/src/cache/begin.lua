-- Notes the generation that the holder of the lock is about to write. Returns the marker and the
-- earlier generations, none of which can be published from now on; or nothing, to anyone else.
local lock_key, marker_key, generations_key = unpack(KEYS)
local token, chunks, seconds = unpack(ARGV)

if redis.call('GET', lock_key) ~= token then
  return false
end
local earlier = redis.call('HGETALL', generations_key)
redis.call('HSET', generations_key, token, chunks)
redis.call('EXPIRE', generations_key, seconds)
return { redis.call('GET', marker_key), earlier }
