-- Advances a counter, or returns nothing. Mirrors `LeaseRequest::apply`.
local record_key, guards_key, counter_key = unpack(KEYS)
local label, expected_lineage, revision, run, last, limit, least, most = unpack(ARGV)

if lineage ~= expected_lineage then
  return false
end
local stored_revision, guard
if guards_key == record_key then
  stored_revision, guard = unpack(redis.call('HMGET', record_key, 'revision', label))
else
  stored_revision = redis.call('HGET', record_key, 'revision')
  guard = redis.call('HGET', guards_key, label)
end
-- A guard stores its run under the key `token`.
if stored_revision ~= revision or not guard or guard_field(guard, '"token":') ~= run then
  return false
end
local value = redis.call('GET', counter_key)
if not value or difference(value, last) < 0 then
  return false
end

local ceiling = guard_field(guard, '"ceiling":')
local room = math.min(difference(ceiling, value), difference(limit, value))
if room < tonumber(least) then
  return false
end
local step = room < tonumber(most) and string.format('%.0f', room) or most
redis.call('INCRBY', counter_key, step)
return { value, step, ceiling }
