import { IS_EMBEDDED, OWN_URL } from '../../installation.js'

const OWN_CODE = OWN_URL.replace(/(bundle\/)?[^/]+$/, '')

/** The URL of the folder that holds the command's script and its code cache. */
export const BUNDLE_URL = `${OWN_CODE}bundle/`

/** Whether this copy is the command's bundle, and not the plain modules that a program imports. */
export const IS_BUNDLE = !IS_EMBEDDED && OWN_URL.startsWith(BUNDLE_URL)

/** Whether a module is one of the user's files, and not Node's, a package's or Stepbook's. */
export function isUserCode(url: string): boolean {
  return url.startsWith('file:') && !url.includes('/node_modules/') && !url.startsWith(OWN_CODE)
}

/** The bundle's file for a specifier such as `stepbook/tools`. Returns nothing for any other, or outside the bundle. */
export function bundleEntryOf(specifier: string): string | undefined {
  const match = IS_BUNDLE ? /^stepbook(?:\/(tools|testkit|research|remote))?$/.exec(specifier) : null
  return match ? `${BUNDLE_URL}${match[1] ?? 'index'}.js` : undefined
}
