-- Sends POSTs, and prints the totals as one line. Given a path, it also keeps every reply there.
-- luacheck: globals wrk init response done
wrk.method = 'POST'

function init(args)
  if args[1] then
    local replies = assert(io.open(args[1], 'w'))
    function response(_, _, body)
      replies:write(body)
    end
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('%d %d %d', summary.requests, summary.duration, failed))
end
