import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { freePorts } from './ports.js'

const DEBIAN_SERVERS = '/usr/lib/postgresql'

/** A throwaway PostgreSQL on loopback, with its default durability. It stops when this process exits. */
export class Postgres {
  #bin
  #home
  #account = unprivilegedAccount()
  #password = randomBytes(16).toString('hex')
  #port
  #databases = 0

  /** The folder of the newest server binaries that Debian's packages have installed, if any. */
  static find() {
    const majors = fs.existsSync(DEBIAN_SERVERS) ? fs.readdirSync(DEBIAN_SERVERS) : []
    return majors
      .sort((a, b) => b - a)
      .map((major) => path.join(DEBIAN_SERVERS, major, 'bin'))
      .find((bin) => fs.existsSync(path.join(bin, 'initdb')))
  }

  static async start(bin, home) {
    return new Postgres(bin, home, (await freePorts(1))[0])
  }

  constructor(bin, home, port) {
    this.#bin = bin
    this.#home = home
    this.#port = port
    const passwordFile = path.join(home, 'password')
    fs.writeFileSync(passwordFile, this.#password)
    if (this.#account) for (const file of [home, passwordFile]) fs.chownSync(file, this.#account.uid, this.#account.gid)
    this.#call(
      'initdb',
      '-D',
      'data',
      '-U',
      'stepbook',
      '-E',
      'UTF8',
      '--no-sync',
      '--auth=scram-sha-256',
      '--pwfile=password',
    )

    process.prependListener('exit', () => this.stop())
    this.#start()
    this.version = this.query('show server_version').split(' ')[0]
  }

  urlOf(database) {
    return `postgresql://stepbook:${this.#password}@127.0.0.1:${this.#port}/${database}?sslmode=disable`
  }

  /** Makes an empty database, and returns its URL. */
  newDatabase() {
    const name = `runs_${++this.#databases}`
    this.query(`create database ${name}`)
    return this.urlOf(name)
  }

  /** Stops it as a crash would, and starts it again. */
  restart() {
    this.stop()
    this.#start()
  }

  /** How often the server has synced its log. A client's share is in the count once it has disconnected. */
  syncs() {
    const before18 = 'select wal_sync from pg_stat_wal'
    const since18 = "select sum(fsyncs) from pg_stat_io where object = 'wal'"
    return Number(this.query(parseInt(this.version) < 18 ? before18 : since18))
  }

  stop() {
    if (!fs.existsSync(path.join(this.#home, 'data/postmaster.pid'))) return
    this.#call('pg_ctl', 'stop', '-D', 'data', '--wait', '--mode=immediate')
  }

  query(sql, url = this.urlOf('postgres')) {
    return this.#call('psql', '--no-psqlrc', '--no-align', '--tuples-only', '-c', sql, url.split('&')[0]).trim()
  }

  #start() {
    const settings = `-p ${this.#port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300`
    this.#call('pg_ctl', 'start', '-D', 'data', '--wait', '--log=server.log', '-o', settings)
  }

  #call(program, ...args) {
    const options = {
      ...this.#account,
      cwd: this.#home,
      env: { PGCLIENTENCODING: 'UTF8' },
      encoding: 'utf8',
      stdio: 'pipe',
    }
    return execFileSync(path.join(this.#bin, program), args, options)
  }
}

/** PostgreSQL refuses to run as root. */
function unprivilegedAccount() {
  if (process.getuid() !== 0) return undefined
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' })))
  return { uid, gid }
}
