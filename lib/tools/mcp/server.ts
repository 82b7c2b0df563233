import { z } from 'zod'
import { StepbookError } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { secretsOf, type Secret } from '../../formats/secrets.js'
import { describeIssues } from '../../formats/typed.js'

/** A program that speaks MCP on its standard streams, or the URL of a server that speaks it over HTTP. */
export type McpServer =
  | {
      command: string
      args?: string[]
      /** It inherits only HOME, LOGNAME, PATH, SHELL, TERM, USER and the variables for proxies and certificates. */
      env?: Record<string, string | undefined>
      /** Relative to the workspace, which is the default. */
      cwd?: string
    }
  | { url: string; headers?: Record<string, string> }

const texts = z.record(z.string(), z.string('it must be text, and may be a variable that is not set'))
const stdioSchema = z.strictObject({
  command: z.string('it must be the name of a program, unless there is a url').min(1),
  args: z.array(z.string()).optional(),
  // Copied, since zod does not take `process.env` for a record.
  env: z.preprocess((env) => (env === process.env ? { ...process.env } : env), texts.optional()),
  cwd: z.string().optional(),
})
const httpSchema = z.strictObject({ url: z.url({ protocol: /^https?$/ }), headers: texts.optional() })

/** Validates a server's settings. Unlike other option checks, it never quotes a value, which may be a secret. */
export function checkServer(name: string, server: unknown): void {
  const { error } = (isObject(server) && 'url' in server ? httpSchema : stdioSchema).safeParse(server)
  if (error) throw new StepbookError('bad_option', `mcp ${name}: ${describeIssues(error)}.`)
}

/** The values in a server's settings that may be credentials, to mask in case the server or an error echoes them. */
export function secretsIn(name: string, server: McpServer): Secret[] {
  const values =
    'url' in server
      ? [
          ...credentialsOf(server.url),
          ...Object.values(server.headers ?? {}).map((value) => value.replace(/^(Bearer|Basic|Token) +/i, '')),
        ]
      : [
          ...[...(server.args ?? []), ...Object.values(server.env ?? {})].flatMap(credentialsOf),
          ...[server.env ?? {}, ...flagsOf(server.args ?? [])].flatMap((env) =>
            secretsOf(env).map(({ value }) => value),
          ),
        ]
  return values
    .flatMap((value) => secretsOf({ SECRET: value }))
    .map(({ value }) => ({ value, mask: `[masked secret of ${name}]` }))
    .sort((a, b) => b.value.length - a.value.length)
}

function credentialsOf(text = ''): string[] {
  if (!URL.canParse(text)) return []
  const { password, search, searchParams } = new URL(text)
  return [password, ...searchParams.values(), ...(search.match(/(?<==)[^&]+/g) ?? [])]
}

/** Converts `--api-key X` and `--api-key=X` to the equivalent environment variables. */
function flagsOf(args: readonly string[]): NodeJS.ProcessEnv[] {
  return args.flatMap((arg, index) => {
    const [, flag, value = args[index + 1]] = /^--([\w-]+)(?:=(.*))?$/s.exec(arg) ?? []
    return flag ? [{ [flag.replaceAll('-', '_')]: value }] : []
  })
}
