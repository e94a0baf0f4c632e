-- Shared by every script. Lua numbers are doubles, so counters stay text, and are only compared.

-- The requests of a batch compare mostly the same numbers, so each is parsed once.
local highs, lows = {}, {}
local function halves(text)
  if not lows[text] then
    if #text < 16 then
      highs[text], lows[text] = 0, tonumber(text)
    else
      highs[text], lows[text] = tonumber(string.sub(text, 1, -10)), tonumber(string.sub(text, -9))
    end
  end
  return highs[text], lows[text]
end

-- a - b: always of the right sign, and exact below 2^53.
local function difference(a, b)
  local a_high, a_low = halves(a)
  local b_high, b_low = halves(b)
  return (a_high - b_high) * 1e9 + (a_low - b_low)
end

-- a + distance, as text. The distance is from 0 to 2^53.
local function sum(a, distance)
  local high, low = halves(a)
  if high == 0 and distance < 1e15 then
    return string.format('%d', low + distance)
  end
  local rest = distance % 1e9
  high, low = high + (distance - rest) / 1e9, low + rest
  return string.format('%d%09d', high + math.floor(low / 1e9), low % 1e9)
end

-- Whether a hash of guards that does not exist was never made, so that it cannot have been lost.
-- The record's field `shards` has a 0 for each of those. Without that field, all were made at once.
local function was_never_made(record_key, guards_key)
  local shards, at = redis.call('HGET', record_key, 'shards'), string.match(guards_key, '%d+$') + 1
  return shards and string.sub(shards, at, at) == '0'
end

local function make_hash(record_key, guards_key)
  local shards, at = redis.call('HGET', record_key, 'shards'), string.match(guards_key, '%d+$') + 1
  redis.call('HSET', record_key, 'shards', string.sub(shards, 1, at - 1) .. '1' .. string.sub(shards, at + 1))
  redis.call('HSET', guards_key, 'made', '1')
end

-- The number under a key of a guard, as text.
local function guard_field(guard, key)
  local _, colon = string.find(guard, key, 1, true)
  return string.match(guard, '^-?%d+', colon + 1)
end

-- The value of one line of an INFO section; the name ends in its colon.
local function info_field(section, name)
  local _, colon = string.find(section, name, 1, true)
  return colon and string.match(section, '^[^\r]*', colon + 1) or ''
end

-- How often the server has run any of these commands.
local commandstats = redis.call('INFO', 'commandstats')
local function calls(...)
  local total = 0
  for _, name in ipairs({ ... }) do
    total = total + (tonumber(string.match(info_field(commandstats, 'cmdstat_' .. name .. ':'), '%d+')) or 0)
  end
  return total
end

-- A spell as a replica shows in the bytes received, or, if none came, in the command that ended it.
-- Returns `Lineage::followed` as text, and whether the server counts those bytes.
local function time_as_replica()
  local received = tonumber(info_field(redis.call('INFO', 'stats'), 'total_net_repl_input_bytes:'))
  local commands = calls('replicaof', 'slaveof', 'failover', 'cluster|failover')
  return string.format('%.0f', (received or 0) + commands), received ~= nil
end

-- A replica has its primary's replication ID, and may be writable, so each script looks first.
local replication = redis.call('INFO', 'replication')
local role, replication_id = info_field(replication, 'role:'), info_field(replication, 'master_replid:')
if role == 'slave' or role == 'replica' then
  return redis.error_reply('READONLY this server is a replica')
elseif role ~= 'master' then
  return redis.error_reply('NOLINEAGE INFO does not show the role of a sole primary')
elseif not string.find(replication_id, '[^0]') then
  return redis.error_reply('NOLINEAGE INFO shows no master_replid')
end

-- These commands can put old keys back into a running server. Mirrors `Server::condition`.
local reloads = calls('restore', 'debug', 'swapdb')
local lineage = reloads == 0 and replication_id or replication_id .. '+' .. reloads
