"""The Redis ledger's operations as Lua scripts, which the server runs atomically.

Lua has only doubles. So amounts travel as decimal strings, Redis adds them (HINCRBY), and `within` compares them in
two halves that a double holds exactly.

A repeated hold or settlement still writes something, because `WAIT` confirms only what its own connection wrote.
"""

from .interface import FORMAT, MEMORY_SECONDS, PLACE_SECONDS

_OPENING = f"""
local FORMAT, MEMORY_MS, PLACE_MS = '{FORMAT}', {MEMORY_SECONDS * 1000}, {int(PLACE_SECONDS * 1000)}

local format = redis.call('GET', KEYS[1])
if format and format ~= FORMAT then return {{'format', format}} end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function whole(number) return string.format('%.0f', number) end
"""

# Each key after the first is the account of the lease whose id is at the same place in ARGV.
_RENEW = """
for i = 2, #KEYS do
    local field = 'lease:' .. ARGV[i]
    local lease = redis.call('HGET', KEYS[i], field)
    if lease then redis.call('HSET', KEYS[i], field, whole(now + ARGV[1]) .. lease:match(' .*')) end
end
return {'done'}
"""

_ON_ACCOUNT = """
local format_key, index_key, settled_key, account, line, paused_key = unpack(KEYS)
local operation, name, id = unpack(ARGV, 1, 3)
local TALLY = {'nano_usd', 'tokens', 'calls', 'unpriced_calls'}

local function within(amounts, limit)
    local high, low = 0, 0
    local function add(digits, sign)
        high = high + sign * (tonumber(digits:sub(1, -10)) or 0)
        low = low + sign * tonumber(digits:sub(-9))
    end
    for _, amount in ipairs(amounts) do add(amount, 1) end
    add(limit, -1)
    return high * 1e9 + low <= 0
end

local function open_account()
    if not format then redis.call('SET', format_key, FORMAT) end
    redis.call('SADD', index_key, name)
end

-- The calls that are still waiting, by id, and the ids of those that have left.
local function read_line()
    local waiting, gone, count = {}, {}, 0
    local fields = redis.call('HGETALL', line)
    for i = 1, #fields, 2 do
        local place, expires, nano_usd, tokens = fields[i + 1]:match('(%d+) (%d+) (%d+) (%d+)')
        if tonumber(expires) > now then
            waiting[fields[i]] = {nano_usd, tokens, place = tonumber(place)}
            count = count + 1
        else
            gone[#gone + 1] = fields[i]
        end
    end
    return waiting, gone, count
end

local function balance(answer, ahead, count)
    count = count or select(3, read_line())
    return {answer, now, count, ahead, redis.call('HGETALL', account)}
end

if operation == 'balance' then return balance('done', 0) end

local lease_field = 'lease:' .. id
local lease = redis.call('HGET', account, lease_field)

local amount = {unpack(ARGV, 4, 7)}
local was_settled = redis.call('ZSCORE', settled_key, id)

local function settled()
    local figures = redis.call('HMGET', account, unpack(TALLY))
    for i = 1, #TALLY do figures[i] = figures[i] or '0' end
    return figures
end

if operation == 'settle' then
    -- First, because Redis does not undo a script that fails halfway, and a repeat must not add anything again.
    redis.call('ZADD', settled_key, whole(now), id)
    if was_settled then return {'done', settled()} end
    open_account()
    for i, unit in ipairs(TALLY) do
        if amount[i] ~= '0' then redis.call('HINCRBY', account, unit, amount[i]) end
    end
    if lease then
        for i, held in ipairs({lease:match('%d+ (%d+) (%d+)')}) do
            if held ~= '0' then redis.call('HINCRBY', account, 'leased_' .. TALLY[i], '-' .. held) end
        end
        redis.call('HDEL', account, lease_field)
    else
        redis.call('HDEL', line, id)
    end
    redis.call('ZREMRANGEBYSCORE', settled_key, '-inf', whole(now - MEMORY_MS))
    return {lease and 'done' or 'unknown', settled()}
end

-- What is left is 'hold'.
local limit, room, lease_ms = {unpack(ARGV, 8, 9)}, {unpack(ARGV, 10, 11)}, ARGV[12]
local totals = settled()
if lease then
    redis.call('HSET', account, lease_field, whole(now + lease_ms) .. lease:match(' .*'))
    return {'granted', totals}
end
if was_settled then return balance('denied', 0) end
open_account()
redis.call('HSET', account, 'limit_nano_usd', limit[1], 'limit_tokens', limit[2])

for _, pause in ipairs(redis.call('HMGET', paused_key, unpack(ARGV, 13))) do
    if pause then return balance('paused', 0) end
end

local waiting, gone, count = read_line()
for _, other in ipairs(gone) do redis.call('HDEL', line, other) end
local ahead, last_place = {}, 0
for _, other in pairs(waiting) do
    if not waiting[id] or other.place < waiting[id].place then ahead[#ahead + 1] = other end
    last_place = math.max(last_place, other.place)
end

local fits = true
for i = 1, 2 do
    if room[i] ~= '' then
        local amounts = {totals[i], redis.call('HGET', account, 'leased_' .. TALLY[i]) or '0', amount[i]}
        for _, other in ipairs(ahead) do amounts[#amounts + 1] = other[i] end
        fits = fits and within(amounts, room[i])
    end
end

if fits then
    for i = 1, 2 do redis.call('HINCRBY', account, 'leased_' .. TALLY[i], amount[i]) end
    redis.call('HSET', account, lease_field, whole(now + lease_ms) .. ' ' .. table.concat(amount, ' '))
    if waiting[id] then redis.call('HDEL', line, id) end
    return {'granted', totals}
end
local place = waiting[id] and waiting[id].place or last_place + 1
redis.call('HSET', line, id, table.concat({whole(place), whole(now + PLACE_MS), amount[1], amount[2]}, ' '))
redis.call('PEXPIRE', line, PLACE_MS)
return balance('denied', #ahead, waiting[id] and count or count + 1)
"""

RENEW, ON_ACCOUNT = _OPENING + _RENEW, _OPENING + _ON_ACCOUNT
