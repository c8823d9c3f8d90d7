-- The review entries of the requests in ARGV. A claimed one is found even after the queue has dropped it.
local review, claims, copies = KEYS[1], KEYS[2], KEYS[3]
local wanted, found = {}, {}
for _, request in ipairs(ARGV) do wanted[request] = true end

for _, entry in ipairs(redis.call('XRANGE', review, '-', '+')) do
  if entry[2][1] == 'request' and wanted[entry[2][2]] then
    found[#found + 1], wanted[entry[2][2]] = entry, nil
  end
end
for request in pairs(wanted) do
  local claim, copy = redis.call('HGET', claims, request), redis.call('HGET', copies, request)
  if claim and copy then found[#found + 1] = {cjson.decode(claim).entry, cjson.decode(copy)} end
end
return found
