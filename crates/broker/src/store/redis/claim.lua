-- Gives an absent record a revision, on which its creation can depend. The server picks it, so a
-- repeated request cannot bring back one that was used before a loss.
local record_key = KEYS[1]

if redis.call('HEXISTS', record_key, 'record') == 1 then
  return false
end
local time = redis.call('TIME')
redis.call('HSETNX', record_key, 'revision', time[1] .. string.format('%06d', time[2]))
redis.call('EXPIRE', record_key, 60)
return redis.call('HGET', record_key, 'revision')
