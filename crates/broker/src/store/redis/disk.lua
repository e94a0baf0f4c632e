-- Keeps track of which Redis processes have written the present append-only file.
--
-- After a restart, a server's own file looks like a replica's or a snapshot. So each process gets
-- a proof that is written to its file only, and is never in its memory, from which replicas and
-- snapshots are copied. A process that finds the proof in its memory was loaded from that file.
local state_key, proof_key = unpack(KEYS)
local has_unknown_policy = ARGV[1] == 'unknown_policy'

local persistence = redis.call('INFO', 'persistence')
if info_field(persistence, 'aof_enabled:') ~= '1' then
  return false
end
local process = info_field(redis.call('INFO', 'server'), 'run_id:')
local stored = {}
for i, field in ipairs({ 'process', 'writers', 'distrust', 'file', 'upsets' }) do
  stored[i] = redis.call('HGET', state_key, field)
end
local last_process, writers, distrust = stored[1], stored[2] or '', stored[3] or ''

if last_process ~= process then
  -- Switching the file on takes a CONFIG SET and a rewrite. CONFIG RESETSTAT would hide the first.
  local was_rewritten = info_field(persistence, 'aof_last_rewrite_time_sec:') ~= '-1'
    or info_field(persistence, 'aof_rewrite_in_progress:') ~= '0'
    or info_field(persistence, 'aof_rewrite_scheduled:') ~= '0'
  local was_switched_on = was_rewritten and calls('config', 'config|set', 'config|resetstat') > 0
  local is_same_file = redis.call('GET', proof_key) == last_process and distrust ~= 'unknown_policy'
  if was_switched_on or (last_process and not is_same_file) then
    writers = ''
  elseif stored[5] and stored[5] ~= '0+0' then
    -- Old keys may have come back, so the file only vouches for what was written after that.
    writers = last_process .. '@' .. stored[5]
  elseif last_process then
    writers = string.sub(last_process .. ' ' .. writers, 1, 4096)
  else
    writers = '*'
  end
  if distrust ~= 'replica' then
    distrust = was_switched_on and 'switched_on' or ''
  end
end
-- A replica asks with PSYNC; a backup tool does not.
if calls('psync') > 0 then
  distrust = 'replica'
elseif has_unknown_policy and distrust ~= 'replica' then
  distrust = 'unknown_policy'
end

-- A rewrite copies the memory to a new file, which therefore needs the proof again.
local file = info_field(persistence, 'aof_base_size:') .. ' ' .. info_field(persistence, 'aof_rewrites:')
-- A restart resets these counts, which are the only trace of a failback or a RESTORE.
local upsets = time_as_replica() .. '+' .. reloads
if last_process ~= process or distrust ~= stored[3] or file ~= stored[4] or upsets ~= stored[5] then
  -- This comes first because it is allowed on a full server, and so is all that follows it.
  redis.call('DEL', proof_key)
  redis.call('HSET', state_key, 'process', process, 'writers', writers, 'distrust', distrust)
  redis.call('HSET', state_key, 'file', file, 'upsets', upsets)
  redis.set_repl(redis.REPL_AOF)
  redis.call('SET', proof_key, process)
  redis.set_repl(redis.REPL_NONE)
  redis.call('DEL', proof_key)
  redis.set_repl(redis.REPL_ALL)
end
return { process, writers, distrust }
