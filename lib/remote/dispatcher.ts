import { type Dispatcher, EnvHttpProxyAgent } from 'undici'
import { Refusal } from '../errors.js'

/** The proxy variables mean here what they mean for a model's requests. */
export function dispatcherFor(signal: AbortSignal): Dispatcher {
  const proxyIn = (name: string): string => {
    const proxy = process.env[name] ?? process.env[name.toUpperCase()] ?? ''
    return proxy === '' || proxy.includes('://') ? proxy : `http://${proxy}`
  }
  try {
    return new EnvHttpProxyAgent({
      httpProxy: proxyIn('http_proxy'),
      httpsProxy: proxyIn('https_proxy'),
      proxyTunnel: false,
      connect: { signal },
      proxyTls: { signal, port: 0 },
    })
  } catch {
    // The cause would quote the proxy's URL, password and all.
    throw new Refusal('bad_proxy', 'HTTP_PROXY or HTTPS_PROXY is not the URL of a proxy. Write it as http://HOST:PORT.')
  }
}
