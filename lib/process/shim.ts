// Node cannot tell what CPU time a child used, nor whether a program was found inside a sandbox. So every command runs
// under this shell script, which reports both on descriptor 3. The script never interprets the command's arguments.
const SCRIPT = `
shift
command -v -- "$1" >/dev/null || { echo missing >&3; exit 127; }
echo started >&3
trap 'echo term >&3' TERM
(exec "$@") 3>&-
status=$?
times >&3
exit $status`

/** What the script reported about its command. */
export interface Report {
  /** `unreached` means that the script never ran, because its wrapper failed. */
  state: 'started' | 'missing' | 'unreached'
  /** 0 if the script was killed before it could report. */
  cpuSeconds: number
}

/** The command under the script. The mark is an argument, since macOS does not show the environment of its own shell. */
export function shimmed(argv: readonly string[], mark: string): string[] {
  return ['/bin/sh', '-c', SCRIPT, 'sh', mark, ...argv]
}

/** Reads what the script wrote on descriptor 3. */
export function readReport(text: string): Report & { gotTerm: boolean } {
  const times = [...text.matchAll(/(\d+)m([\d.,]+)s/g)].map(
    ([, minutes, seconds = '']) => Number(minutes) * 60 + Number(seconds.replace(',', '.')),
  )
  return {
    state: (['started', 'missing'] as const).find((word) => text.startsWith(word)) ?? 'unreached',
    cpuSeconds: times.reduce((sum, seconds) => sum + seconds, 0),
    gotTerm: /^term$/m.test(text),
  }
}
