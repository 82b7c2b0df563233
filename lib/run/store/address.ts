import { Refusal } from '../../errors.js'

const DEFAULT_TAKEOVER_SECONDS = 15
/** The rest of the time for a takeover is for a worker to notice, and to open the run. */
const LEASE_SHARE = 0.8

/** Where a PostgreSQL store is. */
export interface PostgresAddress {
  url: string
  /** The URL without its password and its parameters. Only this may be printed or journaled. */
  shown: string
  leaseMs: number
}

/** No error repeats what was given, since that may hold a password. */
export function parseAddress(url: unknown): PostgresAddress {
  // A URL for a Unix socket has a user and no host, which `URL` does not allow.
  const text = typeof url === 'string' ? url.replace(/^(\w+:\/\/[^/]*@)\//, '$1localhost/') : ''
  const parsed = /^postgres(ql)?:\/\//.test(text) && URL.canParse(text) ? new URL(text) : undefined
  if (typeof url !== 'string' || !parsed || `${parsed.pathname}${parsed.hash}`.includes('@')) {
    const form = 'postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any / ? # or @ in the password percent-encoded'
    throw new Refusal('bad_store', `the store must be a URL of the form ${form}. For a folder, use dir or --dir.`)
  }
  const { protocol, username, host, pathname, searchParams } = parsed
  const seconds = Number(searchParams.get('takeover_seconds') ?? DEFAULT_TAKEOVER_SECONDS)
  if (!(seconds >= 1 && seconds <= 86_400)) {
    throw new Refusal('bad_store', "the takeover_seconds of the store's URL must be a number from 1 to 86400.")
  }
  const shown = `${protocol}//${username && `${username}@`}${host}${pathname}`
  return { url, shown, leaseMs: Math.round(seconds * LEASE_SHARE * 1000) }
}

/** A URL would make a folder, with the password in its name and in every message about it. */
export function assertFolder(dir: string): string {
  if (dir.includes('://'))
    throw new Refusal('bad_store', 'dir and --dir take a folder. Give a URL as store, or --store.')
  return dir
}
