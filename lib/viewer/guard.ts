import { timingSafeEqual } from 'node:crypto'
import type { MiddlewareHandler } from 'hono'
import { Refusal } from '../errors.js'
import { sha256 } from '../formats/digest.js'

/** Any port is allowed, so that the page works through `ssh -L`. Checking the name is what stops DNS rebinding. */
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/

const HEADERS = {
  'Cache-Control': 'no-store',
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Resource-Policy': 'same-origin',
  // The page's address holds the token.
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
}

/**
 * Lets a request through only if it has the token and comes from no other site. The token is never put in a cookie,
 * since a browser sends those to every port of a host.
 */
export function guard(token: string, policy: string): MiddlewareHandler {
  const digestOf = (text: string): Buffer => Buffer.from(sha256(text))
  const expected = digestOf(token)

  return async (context, next) => {
    const { req } = context
    for (const [name, value] of Object.entries(HEADERS)) context.header(name, value)
    context.header('Content-Security-Policy', `${policy}; frame-ancestors 'none'`)

    const [host = '', origin] = [req.header('Host'), req.header('Origin')]
    if (!LOOPBACK.test(host)) throw new Refusal('bad_host', 'this server answers only as 127.0.0.1 or localhost.')
    if (origin !== undefined && origin !== `http://${host}`) {
      throw new Refusal('bad_origin', 'this server answers only its own page, and not another site.')
    }
    const given = /^Bearer (.+)$/i.exec(req.header('Authorization') ?? '')?.[1] ?? req.query('token') ?? ''
    if (!timingSafeEqual(digestOf(given), expected)) {
      const advice = 'Open the address that "serve" printed: its token is new at every start.'
      throw new Refusal('bad_token', `the token is missing or wrong. ${advice}`)
    }
    await next()
  }
}
