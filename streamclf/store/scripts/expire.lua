-- Give a key, if it exists, ARGV[1] seconds more.
if exists(KEYS[3]) then
  even_when_full(KEYS[1])
  expire(KEYS[1], KEYS[2], KEYS[3], ARGV[1])
end
