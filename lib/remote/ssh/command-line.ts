import { Refusal } from '../../errors.js'

/**
 * A line that sh, bash, zsh, fish and csh all parse as exactly these words. The server passes it to the login shell.
 */
export function commandLine(argv: readonly string[]): string {
  if (argv.length === 0 || argv.some((word) => word.includes('\0'))) {
    throw new Refusal('bad_command', 'A remote command needs a program, and none of its words may hold a NUL.')
  }
  const line = argv.map(quote).join(' ')
  if (!line.includes('\n')) return line
  // No way to quote a line break suits csh too, so it is sent as `\n` and sh puts it back.
  const escaped = line.replaceAll('\\', '\\\\').replaceAll('\n', '\\n')
  return commandLine(['/bin/sh', '-c', 'eval "exec $(printf %b "$1")"', 'sh', escaped])
}

/** Inside single quotes, fish still heeds a backslash, and csh a `!`. */
function quote(word: string): string {
  return `'${word.replace(/['\\!]/g, "'\\$&'")}'`
}
