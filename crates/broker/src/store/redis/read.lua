-- Reads counters and their records, with what the server says of itself at that moment.
-- KEYS: record, guards and counter for each. ARGV: their labels.
local stored = {}
for i, label in ipairs(ARGV) do
  local record_key, guards_key, counter_key = unpack(KEYS, 3 * i - 2, 3 * i)
  stored[i] = {
    redis.call('HGET', record_key, 'record'),
    redis.call('EXISTS', guards_key),
    redis.call('HGET', guards_key, label),
    redis.call('GET', counter_key),
  }
end

local clustered = info_field(redis.call('INFO', 'cluster'), 'cluster_enabled:') == '1'

-- A spell as a replica shows in the bytes received, or, if none came, in the command that ended it.
local received = tonumber(info_field(redis.call('INFO', 'stats'), 'total_net_repl_input_bytes:'))
local commands = redis.call('INFO', 'commandstats')
local followed = received or 0
for _, name in ipairs({ 'replicaof', 'slaveof', 'failover', 'cluster|failover' }) do
  followed = followed + (string.match(commands, 'cmdstat_' .. name .. ':calls=(%d+)') or 0)
end

-- Before 7.0 nothing counts those bytes, and a cluster promotes without a command. There, every
-- new replication ID must count.
local inherited = string.find(info_field(replication, 'master_replid2:'), '[^0]')
  or (clustered and not received)

local function flag(condition)
  return condition and 1 or 0
end

return {
  redis.call('TIME'),
  { lineage, info_field(redis.call('INFO', 'server'), 'run_id:'), string.format('%.0f', followed) },
  {
    flag(inherited),
    flag(info_field(redis.call('INFO', 'persistence'), 'aof_enabled:') == '1'),
    flag(clustered or string.find(replication, 'state=online', 1, true)),
    flag(info_field(replication, 'repl_backlog_active:') == '1'),
  },
  stored,
}
