-- Makes a list a miss, and takes the lock from a loader whose answer may be out of date. Returns
-- the generations, none of which can be published from now on.
local lock_key, marker_key, generations_key = unpack(KEYS)

redis.call('DEL', lock_key, marker_key)
return redis.call('HGETALL', generations_key)
