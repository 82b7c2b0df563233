/** The version of Stepbook that is running, as package.json has it. That file is not there in an application's bundle. */
export function version(): string {
  return '0.1.0'
}
