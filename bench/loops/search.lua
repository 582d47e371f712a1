-- For wrk, with one thread: asks the search server for every test image in turn, and notes the
-- longest time between two answers.
local ffi = require("ffi")
ffi.cdef([[int clock_gettime(int clock, long time[2]);]])

local MONOTONIC = 1
local time = ffi.new("long[2]")
local image, last, worker = 0, nil, nil
gap, partial = 0, 0 -- global, so that done() can fetch them

function setup(thread)
	worker = thread
end

function request()
	image = (image + 1) % 10000
	return wrk.format("GET", "/search?k=10&image=" .. image)
end

function response(status, headers, body)
	if status ~= 200 then
		return
	end
	ffi.C.clock_gettime(MONOTONIC, time)
	local now = tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
	gap, last = math.max(gap, now - (last or now)), now
	if body:find('"partial": true', 1, true) then
		partial = partial + 1
	end
end

function done(summary, latency)
	local e = summary.errors
	print(string.format(
		'{"rate": %f, "median": %f, "p99": %f, "gap": %f, "partial": %d, "failed": %d}',
		summary.requests / summary.duration * 1e6,
		latency:percentile(50) / 1e3,
		latency:percentile(99) / 1e3,
		worker:get("gap"),
		worker:get("partial"),
		e.connect + e.read + e.write + e.status + e.timeout
	))
end
