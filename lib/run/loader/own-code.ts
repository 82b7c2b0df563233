const OWN_CODE = import.meta.url.replace(/(bundle|run\/loader)\/[^/]+$/, '')

/** Whether this copy is the command's bundle, and not the plain modules that a program imports. */
export const IS_BUNDLE = import.meta.url.startsWith(`${OWN_CODE}bundle/`)

/** Whether a module is one of the user's files, and not Node's, a package's or Stepbook's. */
export function isUserCode(url: string): boolean {
  return url.startsWith('file:') && !url.includes('/node_modules/') && !url.startsWith(OWN_CODE)
}
