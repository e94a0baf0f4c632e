-- Reads a record and a counter, with what the server says of itself at that moment.
local record_key, guards_key, counter_key = unpack(KEYS)
local label = ARGV[1]

local clustered = info_field(redis.call('INFO', 'cluster'), 'cluster_enabled:') == '1'

-- Before 7.0 nothing counts the bytes received as a replica. Becoming a primary again takes a
-- command that is counted, except in a cluster, where every new replication ID must count.
local followed = info_field(redis.call('INFO', 'stats'), 'total_net_repl_input_bytes:')
local inherited = string.find(info_field(replication, 'master_replid2:'), '[^0]') ~= nil
if followed == '' then
  local commands = redis.call('INFO', 'commandstats')
  local function calls(name)
    return tonumber(string.match(commands, 'cmdstat_' .. name .. ':calls=(%d+)') or 0)
  end
  followed = tostring(calls('replicaof') + calls('slaveof') + calls('failover'))
  inherited = inherited or clustered
end

local function flag(condition)
  return condition and 1 or 0
end

return {
  redis.call('TIME'),
  { lineage, info_field(redis.call('INFO', 'server'), 'run_id:'), followed },
  {
    flag(inherited),
    flag(info_field(redis.call('INFO', 'persistence'), 'aof_enabled:') == '1'),
    flag(clustered or string.find(replication, 'state=online', 1, true)),
    flag(info_field(replication, 'repl_backlog_active:') == '1'),
  },
  redis.call('HGET', record_key, 'record'),
  redis.call('EXISTS', guards_key),
  redis.call('HGET', guards_key, label),
  redis.call('GET', counter_key),
}
