import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import net from 'node:net'
import os from 'node:os'
import path from 'node:path'
import { shellWord } from '#lib/formats/phrases.js'
import { freePorts } from './ports.js'
import { until } from './run.js'

const SSHD = ['/usr/sbin', ...process.env.PATH.split(':')].map((dir) => path.join(dir, 'sshd')).find(fs.existsSync)
const PATH = `${path.dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin`
const COVERAGE = process.env.NODE_V8_COVERAGE && { NODE_V8_COVERAGE: process.env.NODE_V8_COVERAGE }

/** Makes a key pair in this file and its `.pub`, and returns the public key as `TYPE BASE64`. */
export function makeKey(file, { type = 'ed25519', passphrase = '' } = {}) {
  const size = type === 'rsa' ? ['-b', '2048'] : []
  fs.mkdirSync(path.dirname(file), { recursive: true })
  execFileSync('ssh-keygen', ['-q', '-t', type, ...size, '-a', '1', '-N', passphrase, '-C', '', '-f', file])
  return fs.readFileSync(`${file}.pub`, 'utf8').trim()
}

/**
 * A real OpenSSH server on loopback, for the current user. Its sessions start in a scratch `home`. Without `t`, call
 * `stop()`. That ends the server and its connections, but not what has detached from them, and deletes its folders.
 *
 * - `hostKey`: the text of its private host key
 * - `authorizedKeys`: lines to accept besides the key in `target`
 * - `env`: variables for its sessions, such as `PATH`
 * - `wrap`: an argv that each session's command runs under, such as `nsenter …`
 * - `settings`: lines of sshd_config, which win over those here
 */
export async function startSshd(t, { hostKey, authorizedKeys = '', env = {}, wrap = [], settings = [] } = {}) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-sshd-')))
  const at = (name) => path.join(folder, name)
  const [home, root] = [at('home'), at('root')]
  for (const each of [home, root]) fs.mkdirSync(each)
  if (process.getuid() === 0) fs.mkdirSync('/run/sshd', { recursive: true })

  if (hostKey) fs.writeFileSync(at('host_key'), `${hostKey.trim()}\n`, { mode: 0o600 })
  else makeKey(at('host_key'))
  const shown = execFileSync('ssh-keygen', ['-y', '-f', at('host_key')], { encoding: 'utf8' })
  fs.writeFileSync(at('authorized_keys'), `${makeKey(at('key'))}\n${authorizedKeys}\n`)
  fs.writeFileSync(at('session'), sessionScript({ PATH, ...COVERAGE, ...env }, wrap))
  fs.writeFileSync(at('sshd_config'), [...settings, ...configOf(at), ''].join('\n'))

  const log = () => fs.readFileSync(at('log'), 'utf8')
  const { child, port } = await listen(at, log)
  const kill = () => {
    if (child.exitCode === null && child.signalCode === null) killTree(child.pid)
  }
  const exited = once(child, 'exit')
  const stop = async () => {
    process.off('exit', kill)
    kill()
    await exited
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  }
  process.setMaxListeners(process.getMaxListeners() + 1).on('exit', kill)
  t?.teardown(stop)

  const user = os.userInfo().username
  const target = { host: '127.0.0.1', port, user, key: at('key'), hostKey: shown.trim().split(' ', 2).join(' '), root }
  return { target, home, log, stop }
}

/** sshd starts a session in the account's real home, whatever HOME says. */
function sessionScript(env, wrap) {
  return [
    ...Object.entries(env).map(([name, value]) => `export ${name}=${shellWord(String(value))}`),
    'set -- "$SSH_ORIGINAL_COMMAND"',
    'unset SSH_ORIGINAL_COMMAND',
    `cd "$HOME" && exec ${wrap.map(shellWord).join(' ')} /bin/sh -c "$1"`,
  ].join('\n')
}

function configOf(at) {
  // Newer servers shut out an address whose logins fail, and older ones reject the setting.
  const trial = ['-t', '-f', '/dev/null', '-h', at('host_key'), '-o', 'PerSourcePenalties=no']
  return [
    ...(spawnSync(SSHD, trial).status === 0 ? ['PerSourcePenalties no'] : []),
    'ListenAddress 127.0.0.1',
    `HostKey "${at('host_key')}"`,
    `AuthorizedKeysFile "${at('authorized_keys')}"`,
    `SetEnv "HOME=${at('home')}"`,
    `ForceCommand exec /bin/sh ${shellWord(at('session'))}`,
    'PidFile none',
    'UsePAM no',
    'StrictModes no',
    'PermitUserRC no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    'PermitOpen 127.0.0.1:*',
    'MaxStartups 100',
    'LogLevel VERBOSE',
  ]
}

/** Another process may take the port before sshd does. */
async function listen(at, log) {
  for (;;) {
    const [port] = await freePorts(1)
    fs.writeFileSync(at('log'), '')
    const args = ['-D', '-f', at('sshd_config'), '-E', at('log'), '-p', String(port)]
    const child = spawn(SSHD, args, { stdio: 'ignore', env: {} })
    await until(() => child.exitCode !== null || log().includes('Server listening'))
    if (child.exitCode === null) return { child, port }
    if (!log().includes('Address already in use')) throw new Error(`sshd did not start: ${log()}`)
  }
}

/** A port on which nothing listens just now. */
function killTree(root) {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).trim().split('\n')
  const pairs = rows.map((row) => row.trim().split(/\s+/).map(Number))
  const tree = (pid) => [pid, ...pairs.filter(([, parent]) => parent === pid).flatMap(([child]) => tree(child))]
  for (const pid of tree(root)) {
    try {
      process.kill(pid, 'SIGKILL')
    } catch (error) {
      if (error.code !== 'ESRCH') throw error
    }
  }
}

/**
 * A TCP proxy to a port on loopback. `cut()` drops its connections and refuses new ones, and `stall()` leaves them
 * open and passes nothing on, each until `restore()`. `sent` counts the bytes from clients. Without `t`, call `stop()`.
 */
export async function cuttableProxy(t, port) {
  const sockets = new Set()
  let state = 'open'
  const server = net.createServer({ noDelay: true }, (client) => {
    client.on('error', () => undefined)
    if (state === 'cut') return client.resetAndDestroy()
    const upstream = net.connect({ host: '127.0.0.1', port, noDelay: true })
    client.on('data', (chunk) => (proxy.sent += chunk.length))
    forward(client, upstream)
    forward(upstream, client)
  })

  function forward(from, to) {
    sockets.add(from)
    from.on('data', (chunk) => state === 'open' && !to.write(chunk) && from.pause())
    to.on('drain', () => from.resume())
    from.on('error', () => to.destroy())
    from.on('close', () => {
      sockets.delete(from)
      to.end().resume()
    })
  }

  await once(server.listen(0, '127.0.0.1'), 'listening')
  const proxy = {
    port: server.address().port,
    sent: 0,
    cut() {
      state = 'cut'
      for (const socket of sockets) socket.destroy()
    },
    stall() {
      state = 'stalled'
    },
    restore() {
      // What was dropped in a stall has spoiled those connections.
      if (state === 'stalled') proxy.cut()
      state = 'open'
    },
    stop() {
      proxy.cut()
      return new Promise((resolve) => server.close(resolve))
    },
  }
  t?.teardown(proxy.stop)
  return proxy
}
