import fs from 'node:fs'
import path from 'node:path'
import { build } from 'esbuild'
import { cleanEnv, NODE, watch } from '../support/cli.js'
import { modelServer } from '../support/model-server.js'
import { ROOMY, scratch, writeFiles } from '../support/run.js'

/** Uses the journal, a model over HTTP with a price, file and git tools, YAML, and what a bundle must refuse. */
const APP = `
import { agent, runFlow, z } from 'stepbook'
import { git, repo, skill } from 'stepbook/tools'
import { metrics } from 'stepbook/research'
import { testFlow } from 'stepbook/testkit'

const envelope = { ...${JSON.stringify(ROOMY)}, max_usd: 1, allowed_tools: ['repo.search', 'git.status'] }
async function flow() {
  const { system } = await skill('skill')
  return agent('a', { system, prompt: 'Go.', tools: [repo.search, git.status], output: z.object({ ok: z.boolean() }) })
}
async function main() {
  const { output, reason } = await runFlow(flow, { envelope, model: { name: process.argv[2], baseUrl: process.argv[3] } })
  const byPath = await runFlow('flow.ts', { envelope }).catch(({ message }) => message)
  console.log(JSON.stringify([output ?? reason, (await testFlow(() => 1)).output, typeof metrics, byPath]))
}
main()`

/** Bundles an application in a project that has Stepbook installed, and runs it where no package is. */
export async function assertBundles(t, cwd) {
  writeFiles(cwd, { 'app.js': APP })
  for (const [format, name] of [
    ['cjs', 'app.cjs'],
    ['esm', 'app.mjs'],
  ]) {
    const skill = '---\nname: skill\ndescription: Looks.\n---\nLook around.\n'
    const place = scratch(t, { 'skill/SKILL.md': skill, 'flow.ts': 'export default () => 1' })
    await watch('git', ['init', '--quiet'], { cwd: place }).done
    const outfile = path.join(place, name)
    await build({
      entryPoints: ['app.js'],
      absWorkingDir: cwd,
      bundle: true,
      platform: 'node',
      format,
      outfile,
      logLevel: 'error',
    })

    const calls = [
      { name: 'repo_search', input: { pattern: 'Look around\\.$', glob: '*.md' } },
      { name: 'git_status', input: {} },
    ]
    const server = await modelServer(t, { protocol: 'anthropic', reply: [{ calls }, { text: '{"ok":true}' }] })
    const [command, ...args] = [...NODE, outfile, server.model, server.url]
    const { stdout, stderr } = await watch(command, args, { cwd: place, env: cleanEnv(server.env) }).done
    t.match(
      [stderr, stdout && JSON.parse(stdout)],
      [/^$/, [{ ok: true }, 1, 'object', /own bundle/]],
      `bundled as ${format}, it runs`,
    )
    t.match(
      server.requests
        .at(-1)
        ?.messages.map(({ text }) => text)
        .join(),
      /SKILL\.md:5[^]*flow\.ts/,
      'with its tools',
    )
    t.ok(fs.existsSync(path.join(place, '.stepbook/latest/journal.ndjson')))
  }
}
