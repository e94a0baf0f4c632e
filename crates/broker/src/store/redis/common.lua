-- Shared by every script. Lua numbers are doubles, so counters stay text, and are only compared.

local function halves(text)
  if #text < 16 then
    return 0, tonumber(text)
  end
  return tonumber(string.sub(text, 1, -10)), tonumber(string.sub(text, -9))
end

-- a - b: always of the right sign, and exact below 2^53.
local function difference(a, b)
  local a_high, a_low = halves(a)
  local b_high, b_low = halves(b)
  return (a_high - b_high) * 1e9 + (a_low - b_low)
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

-- A replica has its primary's replication ID, and may be writable, so each script looks first.
local replication = redis.call('INFO', 'replication')
if not string.find(replication, 'role:master', 1, true) then
  return redis.error_reply('READONLY this server is a replica')
end
local lineage = info_field(replication, 'master_replid:')
