-- Reads counters and their records, with what the server says of itself at that moment.
-- KEYS: record, guards and counter for each. ARGV: their labels.
local process = info_field(redis.call('INFO', 'server'), 'run_id:')
local earlier_id = info_field(replication, 'master_replid2:')
local missing = (process == '' and 'run_id')
  or (earlier_id == '' and 'master_replid2')
  or (not string.find(commandstats, 'Commandstats', 1, true) and 'commandstats')
if missing then
  return redis.error_reply('NOLINEAGE INFO shows no ' .. missing)
end

local stored = {}
for i, label in ipairs(ARGV) do
  local record_key, guards_key, counter_key = unpack(KEYS, 3 * i - 2, 3 * i)
  stored[i] = {
    redis.call('HGET', record_key, 'record'),
    (guards_key == record_key or redis.call('EXISTS', guards_key) == 1 or was_never_made(record_key, guards_key)) and 1
      or 0,
    redis.call('HGET', guards_key, label),
    redis.call('GET', counter_key),
  }
end

local clustered = info_field(redis.call('INFO', 'cluster'), 'cluster_enabled:') ~= '0'

local followed, counts_bytes = time_as_replica()

-- Before 7.0 nothing counts the bytes that a replica receives, and a cluster promotes without a command. There, every
-- new replication ID must count.
local inherited = string.find(earlier_id, '[^0]') or (clustered and not counts_bytes)

local function flag(condition)
  return condition and 1 or 0
end

return {
  redis.call('TIME'),
  { replication_id, process, followed, reloads },
  {
    flag(inherited),
    flag(info_field(redis.call('INFO', 'persistence'), 'aof_enabled:') == '1'),
    flag(clustered or string.find(replication, 'state=online', 1, true)),
    flag(calls('psync') > 0),
  },
  stored,
}
