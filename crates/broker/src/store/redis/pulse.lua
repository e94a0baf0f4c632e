-- Returns the clock, and a mark that changes whenever clients should look at their counters.
local time = redis.call('TIME')
-- A replica can take over only once it is online, which may be long after it has connected.
local _, replicas = string.gsub(replication, 'state=online', '')
local mark = lineage .. ' ' .. replicas

local changes_key = KEYS[1]
if changes_key then
  local changes = redis.call('GET', changes_key)
  if not changes then
    -- So that the next flush shows. A server that refuses writes leaves it missing.
    redis.pcall('SET', changes_key, time[1] .. time[2])
    changes = redis.call('GET', changes_key) or ''
  end
  mark = mark .. ' ' .. changes
end
return { time, mark }
