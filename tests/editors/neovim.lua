-- Breaks, evaluates, steps out and runs to the end, as a user of nvim-dap does.
local dap = require("dap")
local stops, exit_code = 0, nil
dap.listeners.after.scopes.test = function() stops = stops + 1 end
dap.listeners.after.event_exited.test = function(_, body) exit_code = body.exitCode end

local function await(condition)
  assert(vim.wait(60000, condition, 20), "it did not happen in time")
end

local function look(action, expression)
  local before, value = stops, nil
  action()
  await(function() return stops > before end)
  local frame = dap.session().current_frame
  assert(vim.fn.line(".") == frame.line, "the cursor is not at the stop")
  dap.session():evaluate({ expression = expression, context = "watch" }, function(problem, answer)
    value = problem and tostring(problem) or answer.result
  end)
  await(function() return value ~= nil end)
  io.stdout:write(frame.name, ": ", value, "; ")
end

vim.fn.input = function() return "./shapes" end
vim.fn.search("sums")
dap.toggle_breakpoint()
look(function() dap.run(dap.configurations.c[1]) end, "shape->sides[1]")
dap.clear_breakpoints()
look(dap.step_out, "large.sides[0] + large.sides[1] + large.sides[2]")
dap.continue()
await(function() return exit_code ~= nil end)
io.stdout:write("exit ", exit_code, "\n")
