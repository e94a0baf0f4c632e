-- Replaces the mark. Deleting it first is allowed on a full server, and so is all that follows that.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
