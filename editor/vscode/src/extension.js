const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

async function activate() {
  const command = vscode.workspace.getConfiguration("tacit").get("path", "tacit");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "tacit" }));
  client = new LanguageClient("tacit", "Tacit", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    client = undefined;
    vscode.window.showWarningMessage(
      "Cannot run `tacit lsp`. Install Tacit, or name it in the setting tacit.path.",
    );
  }
}

function deactivate() {
  return client?.stop();
}

module.exports = { activate, deactivate };
