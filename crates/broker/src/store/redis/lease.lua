-- Advances counters. Mirrors `LeaseRequest::apply`.
-- KEYS: record, guards and counter for each. ARGV: label, terms and opening guard for each.
-- The reply for each is "value step ceiling run", "value guard" if it is short of room, or nothing.

-- A guard stores its run as `token`, its epochs as `era` and `life`, and its high-water mark as `promised`.
local GUARD = '^{"revision":(%d+),"token":(%d+),"ceiling":([-%d]+)(,"era":(%d+),"life":(%d+),"base":[-%d]+)'
  .. ',"promised":([-%d]+)(,.*)'

-- Most requests of a batch have the same terms and the same record.
local parsed, revisions, new_revision = {}, {}, nil

local function parse(text)
  local words = {}
  for word in string.gmatch(text, '%S+') do
    words[#words + 1] = word ~= '-' and word
  end
  words[8], words[9], words[10] = tonumber(words[8]), tonumber(words[9]), words[10] and tonumber(words[10])
  parsed[text] = words
  return words
end

local function lease(record_key, guards_key, counter_key, label, terms, opening)
  local expected_lineage, revision, run, era, life, last, limit, least, most, reserve, replaces, at_least =
    unpack(parsed[terms] or parse(terms), 1, 12)
  revisions[record_key] = revisions[record_key] or redis.call('HGET', record_key, 'revision')
  if lineage ~= expected_lineage or revisions[record_key] ~= revision then
    return false
  end

  local guard, stored_value = redis.call('HGET', guards_key, label), redis.call('GET', counter_key)
  local value, stored_guard = stored_value, guard
  if replaces == '0' then
    if not guard and not value then
      if guards_key ~= record_key and redis.call('EXISTS', guards_key) == 0 then
        if not was_never_made(record_key, guards_key) then
          return false
        end
        make_hash(record_key, guards_key)
      end
      guard, value = opening, at_least
    end
  elseif replaces and guard and value and guard_field(guard, '"revision":') == replaces then
    guard, value = opening, difference(value, at_least) < 0 and at_least or value
  end
  if not guard or not value then
    return false
  end

  local _, its_run, ceiling, middle, its_era, its_life, high_water, rest = string.match(guard, GUARD)
  local is_sound = its_run == run
  if not run and its_life == life and (not era or its_era == era) then
    local floor = string.find(rest, '"floor":', 1, true) and guard_field(rest, '"floor":')
    is_sound = not floor or difference(value, floor) >= 0
  end
  local left, reply, step = difference(limit, value), false, nil
  if is_sound and difference(value, last) >= 0 and left >= least then
    local room = difference(ceiling, value)
    if room < least and reserve then
      if not new_revision then
        -- The server picks it, so a repeated request cannot bring an old revision back.
        local time = redis.call('TIME')
        new_revision = time[1] .. string.format('%06d', time[2])
      end
      ceiling = sum(value, math.min(left, most + reserve))
      ceiling = difference(high_water, ceiling) > 0 and high_water or ceiling
      room = difference(ceiling, value)
      local head = '{"revision":' .. new_revision .. ',"token":' .. its_run .. ',"ceiling":' .. ceiling
      guard = head .. middle .. ',"promised":' .. ceiling .. rest
    end
    if room < least then
      reply = value .. ' ' .. guard
    else
      step = string.format('%d', math.min(room, left, most))
      reply = value .. ' ' .. step .. ' ' .. ceiling .. ' ' .. its_run
    end
  end

  if guard ~= stored_guard then
    redis.call('HSET', guards_key, label, guard)
  end
  if value ~= stored_value then
    redis.call('SET', counter_key, step and sum(value, tonumber(step)) or value)
  elseif step then
    redis.call('INCRBY', counter_key, step)
  end
  return reply
end

local replies = {}
for i = 1, #KEYS, 3 do
  replies[#replies + 1] = lease(KEYS[i], KEYS[i + 1], KEYS[i + 2], ARGV[i], ARGV[i + 1], ARGV[i + 2])
end
return replies
