// The grammar, under the tokenizer that VS Code itself uses.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

async function loadGrammar() {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const file = path.join(__dirname, "../syntaxes/tacit.tmLanguage.json");
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async () => textmate.parseRawGrammar(fs.readFileSync(file, "utf8"), file),
  });
  const loaded = await registry.loadGrammar("source.tacit");
  assert.ok(loaded);
  return loaded;
}

const grammar = loadGrammar();

/**
 * Each coloured token of a line, as its text, a colon and the first word of its scope.
 * @param {string} line
 */
async function colours(line) {
  const { tokens } = (await grammar).tokenizeLine(line, textmate.INITIAL);
  return tokens
    .filter((token) => token.scopes.length > 1 && !token.scopes[1].startsWith("keyword.operator"))
    .map((token) => `${line.slice(token.startIndex, token.endIndex)}:${token.scopes[1].split(".")[0]}`);
}

/** @type {[string, string[]][]} */
const cases = [
  [
    "param σ2[D]: positive = 1e-3 ~ gamma(2, .5)",
    ["param:storage", "positive:support", "1e-3:constant", "gamma:support", "2:constant", ".5:constant"],
  ],
  [
    "net encoder = dense(Z) >> relu  # why",
    ["net:storage", "encoder:entity", "dense:support", "# why:comment"],
  ],
  ['observe y[i] ~ d where group[i] == "a # b"', ["observe:storage", "where:keyword", '"a # b":string']],
  ["infer f, g by inducing(M)", ["infer:storage", "by:keyword", "inducing:support"]],
  ["fn f(x) { return x }", ["fn:storage", "f:entity", "return:keyword"]],
  ["## if dim 3", ["## if dim 3:comment"]],
  ["let inside = kernel * factor + count + by", ["let:storage"]],
  ["    factor for k in kernel)", ["for:keyword", "in:keyword"]],
];

for (const [line, expected] of cases) {
  test(line, async () => assert.deepEqual(await colours(line), expected));
}

test("every statement of the examples and the library starts with a coloured word", async () => {
  for (const folder of ["models", "stdlib"].map((name) => path.join(__dirname, "../../..", name))) {
    for (const name of fs.readdirSync(folder).filter((file) => file.endsWith(".tacit"))) {
      for (const [line, word] of fs.readFileSync(path.join(folder, name), "utf8").matchAll(/^(\w+) .*/gm)) {
        assert.equal((await colours(line))[0], `${word}:storage`, `${name}: ${line}`);
      }
    }
  }
});
