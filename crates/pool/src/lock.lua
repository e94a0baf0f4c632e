-- Takes a lock that nobody holds. It works on a full server too, so that a pool can be deleted there:
-- deleting a key is allowed, and so is all that follows that.
local token, milliseconds = unpack(ARGV)

if redis.call('EXISTS', KEYS[1]) == 1 then
  return 0
end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], token, 'PX', milliseconds)
return 1
