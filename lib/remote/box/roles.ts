import type { Address } from './protocol.js'

/** The arguments for Node that start the box's side in another role. */
export function roleArgs(role: 'watch' | 'job' | 'run', { id, home }: Address): string[] {
  return [process.argv[1] ?? '', role, id, home]
}
