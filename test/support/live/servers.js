// Real model servers on loopback, with real weights. The first use downloads and converts the weights into a cache.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { promisify } from 'node:util'
import { freePorts } from '../ports.js'
import { scratch, until } from '../run.js'

const run = promisify(execFile)
const CACHE = path.join(process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), '.cache'), 'stepbook-ci/models')
const FILES = ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'special_tokens_map.json', 'model.safetensors']

/** Fast, and of no use. It shows what must hold whatever a model says. */
export const TINY = {
  id: 'smollm2-135m',
  repository: 'HuggingFaceTB/SmolLM2-135M-Instruct',
  revision: '12fd25f77366fa6b3b4b768ec3050bf629380bac',
}

/** The smallest of its family that was trained to call tools. */
export const TOOL_CALLING = {
  id: 'smollm2-1.7b',
  repository: 'HuggingFaceTB/SmolLM2-1.7B-Instruct',
  revision: '31b70e2e869a7173562077fd711b654946d38674',
}

/** Ollama, serving one model until the test ends. `env` holds settings such as `OLLAMA_CONTEXT_LENGTH`. */
export async function startOllama(t, model, env = {}) {
  const [port] = await freePorts(1)
  const origin = `http://127.0.0.1:${port}`
  const home = scratch(t)
  const settings = { HOME: home, OLLAMA_HOST: origin, OLLAMA_MODELS: CACHE, OLLAMA_NO_CLOUD: '1', ...env }
  const stop = await serve(t, ['ollama', 'serve'], settings, `${origin}/api/version`)
  const ollama = (...args) => run('ollama', args, { cwd: home, env: { PATH: process.env.PATH, ...settings } })

  const weights = `${model.id}:${model.revision.slice(0, 12)}`
  if (!(await ollama('list')).stdout.includes(weights)) {
    for (const file of FILES) {
      const url = `https://huggingface.co/${model.repository}/resolve/${model.revision}/${file}`
      await run('curl', ['--fail', '--silent', '--show-error', '--location', '--retry', '3', '-O', url], { cwd: home })
    }
    fs.writeFileSync(path.join(home, 'Modelfile'), 'FROM .')
    await ollama('create', weights, '--quantize', 'q8_0')
  }
  const modelfile = fs.readFileSync(path.join(import.meta.dirname, 'Modelfile'), 'utf8')
  fs.writeFileSync(path.join(home, 'Modelfile'), modelfile.replace('FROM .', `FROM ${weights}`))
  await ollama('create', model.id)
  const gguf = /^FROM (.+)/m.exec((await ollama('show', model.id, '--modelfile')).stdout)[1]
  return { origin, gguf, stop }
}

/** llama.cpp's server, on the weights as Ollama converts them. `counted()` returns its own totals of tokens. */
export async function startLlamaCpp(t, model, contextTokens) {
  const { gguf, stop } = await startOllama(t, model)
  await stop()
  const [port] = await freePorts(1)
  const origin = `http://127.0.0.1:${port}`
  const command = [
    ...['llama-server', '--model', gguf, '--host', '127.0.0.1', '--port', port, '--offline', '--no-ui'],
    ...['--ctx-size', contextTokens, '--parallel', 1, '--temp', 0.2, '--seed', 1],
    ...['--chat-template-file', path.join(import.meta.dirname, 'template.jinja')],
    // Its totals leave out the tokens that came from a cache.
    ...['--metrics', '--no-cache-prompt'],
  ]
  await serve(t, command.map(String), { HOME: scratch(t) }, `${origin}/health`)

  async function counted() {
    const metrics = await (await fetch(`${origin}/metrics`)).text()
    const total = (name) => Number(new RegExp(`^llamacpp:${name}_total (\\S+)`, 'm').exec(metrics)[1])
    return { input_tokens: total('prompt_tokens'), output_tokens: total('tokens_predicted') }
  }
  return { origin, counted }
}

/** Starts a server, and waits until this URL answers. Returns a function that stops it and all that it started. */
async function serve(t, [program, ...args], env, url) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, detached: true, stdio: 'pipe' })
  let log = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (log = (log + text).slice(-4000)))
  await once(child, 'spawn')
  const exited = once(child, 'exit')
  const isRunning = () => child.exitCode === null && child.signalCode === null
  const kill = () => isRunning() && process.kill(-child.pid, 'SIGKILL')
  process.once('exit', kill)
  const stop = () => (kill(), process.off('exit', kill), exited)
  t.teardown(stop)

  await until(async () => {
    if (!isRunning()) throw new Error(`${program} stopped:\n${log}`)
    return (await fetch(url).catch(() => undefined))?.ok
  })
  return stop
}
