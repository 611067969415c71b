-- Apply one commit wholly or not at all. With no writes, this only checks the fences.
--
-- KEYS[1] is the layout. ARGV[1] is a JSON plan, whose numbers point into KEYS and ARGV:
--   epoch    what the layout must still hold
--   fences   [key, owner, commits] for each partition
--   expects  [key, argument] for each string that must still have a value
--   writes   [command, key, argument], where the argument of HSET and HINCRBY is a map of strings
local plan = cjson.decode(ARGV[1])

if redis.call('HGET', KEYS[1], 'epoch') ~= plan.epoch then return 'emptied' end

local verdict
for _, fence in ipairs(plan.fences) do
  local stored = redis.call('HMGET', KEYS[fence[1]], 'owner', 'commits')
  local commits = tonumber(stored[2]) or 0
  if commits < fence[3] then return 'rewound' end
  if stored[1] ~= fence[2] then
    verdict = 'fenced'
  elseif commits > fence[3] then
    verdict = verdict or 'done'  -- an earlier try went through, and its answer was lost
  end
end
if verdict == 'done' and #plan.writes > 0 then
  -- From Redis 7.2 on, WAIT only waits for what its own connection wrote. This write changes
  -- nothing, but a replica that confirms it has the earlier try too.
  local fence = plan.fences[1]
  redis.call('HSET', KEYS[fence[1]], 'owner', fence[2])
end
if verdict then return verdict end

for _, expected in ipairs(plan.expects) do
  if (redis.call('GET', KEYS[expected[1]]) or '') ~= ARGV[expected[2]] then return 'stale' end
end

-- Redis does not roll a script back, so whatever could fail must fail before the first write.
local fillers = {DEL = {}, SET = {''}, RPUSH = {''}, HDEL = {''}, HSET = {'', ''}, HINCRBY = {'', 0}}
local types = {HSET = 'hash', HINCRBY = 'hash', RPUSH = 'list'}
for _, write in ipairs(plan.writes) do
  local wanted, key = types[write[1]], KEYS[write[2]]
  local found = redis.call('TYPE', key).ok
  if wanted and found ~= 'none' and found ~= wanted then
    return redis.error_reply('WRONGTYPE ' .. key .. ' is a ' .. found .. ', not a ' .. wanted)
  end
  local needed = {write[1], write[1] == 'HINCRBY' and 'HDEL' or nil}
  for _, command in ipairs(redis.acl_check_cmd and needed or {}) do  -- from Redis 7 on
    if not redis.acl_check_cmd(command, key, unpack(fillers[command])) then
      return redis.error_reply('NOPERM ' .. command .. ' on ' .. key)
    end
  end
end

-- A full Redis refuses a script's first write, if that adds data, and no later one. The first
-- is always the HSET of a partition's progress.
for _, write in ipairs(plan.writes) do
  local command, key, argument = write[1], KEYS[write[2]], write[3]
  if command == 'DEL' then
    redis.call(command, key)
  elseif type(argument) == 'table' then
    for field, value in pairs(argument) do
      if redis.call(command, key, field, value) == 0 and command == 'HINCRBY' then
        redis.call('HDEL', key, field)
      end
    end
  else
    redis.call(command, key, ARGV[argument])
  end
end
return 'done'
