import yargs from 'yargs'
import { Refusal } from '../errors.js'
import { version } from '../formats/version.js'
import { resumeCommand } from './resume.js'
import { runCommand } from './run.js'
import { explain, exitCodeOf } from './report.js'
import { exit, Screen } from './screen.js'

/** Parses the command line, runs its command, and ends the process. */
export async function main(args: string[]): Promise<never> {
  // A reader that has gone, such as `head`, is no reason to lose a run.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined)
  try {
    await yargs(args)
      .scriptName('stepbook')
      .locale('en')
      .parserConfiguration({ 'greedy-arrays': false, 'dot-notation': false, 'parse-positional-numbers': false })
      .command(runCommand)
      .command(resumeCommand)
      .version(version())
      .alias('h', 'help')
      .strict()
      .wrap(Math.min(process.stdout.columns || 100, 120))
      .exitProcess(false)
      .fail((message: string | null, error: Error | undefined) => {
        throw message === null && error ? error : new Refusal('usage', `${message}\nSee stepbook --help.`)
      })
      .parseAsync()
  } catch (error) {
    new Screen().print(...explain(error))
    process.exitCode = exitCodeOf(error)
  }
  return exit()
}
