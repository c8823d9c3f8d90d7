-- Send the feedback for a claimed request, or with none dismiss it. A repeat of the call changes nothing.
local review, claims, feedback = KEYS[1], KEYS[2], KEYS[3]
local reviewer, request, undo_seconds = ARGV[1], ARGV[2], ARGV[3]
local packed, reply, labels = ARGV[4], ARGV[5], ARGV[6]

local claim = cjson.decode(redis.call('HGET', claims, request) or '{}')
if claim.reviewer ~= reviewer then return 0 end
if claim.decided then return 1 end
if packed then -- The worker takes the entry off the queue, once it has learnt the label.
  claim.feedback, claim.reply, claim.labels = redis.call('XADD', feedback, '*', 'msgpack', packed), reply, labels
else
  redis.call('XDEL', review, claim.entry)
end
claim.decided, claim.expires = true, now() + undo_seconds
redis.call('HSET', claims, request, cjson.encode(claim))
return 1
