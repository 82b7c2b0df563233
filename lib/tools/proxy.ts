import type { Dispatcher } from 'undici'
import { StepbookError } from '../errors.js'

/** A way to the network on which the proxy variables mean what they mean for a model's requests. Destroy it after use. */
export async function proxiedDispatcher(): Promise<Dispatcher> {
  const { EnvHttpProxyAgent } = await import('undici')
  try {
    return new EnvHttpProxyAgent({
      httpProxy: proxyIn('http_proxy'),
      httpsProxy: proxyIn('https_proxy'),
      proxyTunnel: false,
    })
  } catch {
    // The cause would quote the proxy's URL, password and all.
    throw new StepbookError(
      'bad_proxy',
      'HTTP_PROXY or HTTPS_PROXY is not the URL of a proxy. Write it as http://HOST:PORT.',
    )
  }
}

/** Other programs take `HOST:PORT` with no scheme, and undici does not. */
function proxyIn(variable: string): string {
  const proxy = process.env[variable] ?? process.env[variable.toUpperCase()] ?? ''
  return proxy === '' || proxy.includes('://') ? proxy : `http://${proxy}`
}
