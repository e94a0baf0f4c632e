-- Applies all of a `Write`, or none. Mirrors `Change::apply`.
-- KEYS: the record; guards and counter for each counter; the registry, if it changes.
-- ARGV: seven that describe the write, then six for each counter.
local record_key = KEYS[1]
local expected_lineage, revision, new_revision, record, registry, count, is_deleting = unpack(ARGV, 1, 7)
count = tonumber(count)
local is_making = registry == 'make' or registry == 'make_sparse'

if lineage ~= expected_lineage or redis.call('HGET', record_key, 'revision') ~= revision then
  return 0
end

-- Redis keeps the writes of a script that stops midway, so every check comes first.
local values = {}
for i = 1, count do
  local guards_key, counter_key = KEYS[2 * i], KEYS[2 * i + 1]
  local label, action, guard_revision, _, from, to = unpack(ARGV, 6 * i + 2, 6 * i + 7)
  if action ~= 'remove' then
    local guard = redis.call('HGET', guards_key, label)
    local value = redis.call('GET', counter_key)
    local is_registered = redis.call('EXISTS', guards_key) == 1
      or is_making
      or was_never_made(record_key, guards_key)
    if
      not is_registered
      or (guard and guard_field(guard, '"revision":') or '0') ~= guard_revision
      or (action == 'at_least' and not value)
      or (action == 'move' and value ~= from)
    then
      return 0
    end
    if action == 'set' or action == 'move' or (action == 'at_least' and difference(value, to) < 0) then
      values[i] = to
    end
  end
end

if is_deleting == '1' then
  -- This comes first because it is allowed on a full server, and so is all that follows it.
  redis.call('HDEL', record_key, 'record')
end
if record ~= '' then
  redis.call('HSET', record_key, 'revision', new_revision, 'record', record)
  redis.call('PERSIST', record_key)
end
local made = {}
for i = 2 * count + 2, #KEYS do
  if registry == 'make' then
    redis.call('HSET', KEYS[i], 'made', '1')
  elseif registry == 'make_sparse' then
    made[#made + 1] = redis.call('EXISTS', KEYS[i])
  else
    redis.call('DEL', KEYS[i])
  end
end
if registry == 'make_sparse' then
  redis.call('HSET', record_key, 'shards', table.concat(made))
elseif registry ~= 'keep' then
  redis.call('HDEL', record_key, 'shards')
end
for i = 1, count do
  local guards_key, counter_key = KEYS[2 * i], KEYS[2 * i + 1]
  local label, action, _, guard = unpack(ARGV, 6 * i + 2, 6 * i + 5)
  if action == 'remove' then
    redis.call('HDEL', guards_key, label)
    redis.call('DEL', counter_key)
  else
    if redis.call('EXISTS', guards_key) == 0 then
      make_hash(record_key, guards_key)
    end
    redis.call('HSET', guards_key, label, guard)
    if values[i] then
      redis.call('SET', counter_key, values[i])
    end
  end
end
return 1
