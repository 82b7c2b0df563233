import { Refusal } from '../../../errors.js'
import { sha256 } from '../../../formats/digest.js'
import { version } from '../../../formats/version.js'

const DEFAULT_URL = 'https://cloud.lambda.com/api/v1'
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/

/** How to reach Lambda Cloud and the machines that it rents out. */
export interface Account {
  url: string
  key: string
  /** Identifies the key without revealing it. */
  digest: string
  /** Multiplies every pause between requests. */
  pace: number
  login: { user: string; port: number }
}

export function hasAccount(env: NodeJS.ProcessEnv = process.env): boolean {
  return Boolean(env.LAMBDA_API_KEY?.trim())
}

export function accountOf(env: NodeJS.ProcessEnv = process.env): Account {
  const key = env.LAMBDA_API_KEY?.trim()
  if (!key) {
    throw new Refusal('no_key', 'LAMBDA_API_KEY is not set. Make a key in the Lambda Cloud console, and export it.')
  }
  if (!/^[!-~]+$/.test(key)) throw badSetting('LAMBDA_API_KEY has a space or an odd character in it. Copy it again.')
  const url = baseUrl(env.LAMBDA_API_URL?.trim() || DEFAULT_URL)
  return {
    url,
    key,
    digest: sha256(`${url}\n${key}`).slice(0, 12),
    pace: positive(env, 'LAMBDA_API_PACE') ?? 1,
    login: { user: env.LAMBDA_SSH_USER?.trim() || 'ubuntu', port: portOf(env) },
  }
}

function baseUrl(text: string): string {
  const url = URL.parse(text)
  const isPrivate = url?.protocol === 'https:' || (url?.protocol === 'http:' && LOOPBACK.test(url.hostname))
  if (!url || !isPrivate) throw badSetting(`LAMBDA_API_URL must be an https URL, such as ${DEFAULT_URL}.`)
  return url.origin + url.pathname.replace(/\/+$/, '')
}

function portOf(env: NodeJS.ProcessEnv): number {
  const port = positive(env, 'LAMBDA_SSH_PORT') ?? 22
  if (!Number.isInteger(port) || port > 65_535) throw badSetting('LAMBDA_SSH_PORT must be a port, from 1 to 65535.')
  return port
}

function positive(env: NodeJS.ProcessEnv, name: string): number | undefined {
  if (!env[name]?.trim()) return undefined
  const value = Number(env[name])
  if (Number.isFinite(value) && value > 0) return value
  throw badSetting(`${name} must be a number over 0.`)
}

function badSetting(message: string): Refusal {
  return new Refusal('bad_setting', message)
}

export function userAgent(): string {
  return `stepbook/${version()}`
}
