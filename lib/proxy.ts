import { type Dispatcher, EnvHttpProxyAgent } from 'undici'
import { Refusal } from './errors.js'

/**
 * An undici dispatcher that obeys the proxy variables. Destroy it after use. Its sockets get the signal, since undici
 * does not cancel a request that is still connecting.
 */
export function dispatcherFor(signal: AbortSignal, env: NodeJS.ProcessEnv = process.env): Dispatcher {
  const read = (name: string): string => env[name] ?? env[name.toUpperCase()] ?? ''
  try {
    return new EnvHttpProxyAgent({
      httpProxy: withScheme(read('http_proxy')),
      httpsProxy: withScheme(read('https_proxy')),
      noProxy: read('no_proxy'),
      // Many proxies open tunnels only to port 443, so plain HTTP is forwarded instead.
      proxyTunnel: false,
      connect: { signal },
      // The type demands a port here, which undici replaces with the proxy's.
      proxyTls: { signal, port: 0 },
    })
  } catch {
    // The cause is dropped because it would quote the proxy URL, including its password.
    throw new Refusal('bad_proxy', 'HTTP_PROXY or HTTPS_PROXY is not the URL of a proxy. Write it as http://HOST:PORT.')
  }
}

/** Other programs accept `HOST:PORT` with no scheme, but undici does not. */
function withScheme(proxy: string): string {
  return proxy === '' || proxy.includes('://') ? proxy : `http://${proxy}`
}
