-- Connects Neovim's language client to `tacit lsp`. One server serves every buffer.
local tacit = {}
local client_id

function tacit.attach()
  if not (client_id and vim.lsp.get_client_by_id(client_id)) then
    local config = { name = "tacit", cmd = { vim.g.tacit_program or "tacit", "lsp" } }
    client_id = (vim.lsp.start or vim.lsp.start_client)(config)
  end
  if client_id then
    vim.lsp.buf_attach_client(0, client_id)
    vim.bo.omnifunc = "v:lua.vim.lsp.omnifunc"
  end
end

return tacit
