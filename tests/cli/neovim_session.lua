-- Edits the open model through Neovim's own language client, and writes what it saw to session.json.
local seen = {}

local function ask(method, line, column)
  vim.api.nvim_win_set_cursor(0, { line, column })
  local params = vim.lsp.util.make_position_params(0, "utf-16")
  local _, reply = next(assert(vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, 20000)))
  return reply.result or vim.NIL
end

local function diagnostics_once(count)
  assert(vim.wait(20000, function()
    return #vim.diagnostic.get(0) == count
  end, 5))
  return vim.diagnostic.get(0)
end

seen.opened = diagnostics_once(1)
vim.api.nvim_buf_set_lines(0, 4, 5, true, { "output  h=f(x)" })
diagnostics_once(0)
seen.hover = ask("hover", 5, 8)
seen.definition = ask("definition", 5, 12)
seen.completion = ask("completion", 5, 11)
local format = vim.lsp.buf.format or vim.lsp.buf.formatting_sync
format()
seen.formatted = vim.api.nvim_buf_get_lines(0, 4, 5, true)
vim.fn.writefile({ vim.json.encode(seen) }, "session.json")
