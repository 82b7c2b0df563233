import { duration } from '../../formats/numbers.js'
import { money, type Bill } from '../../remote/index.js'
import { paint, type Line } from '../screen.js'
import { table, type Cell } from '../table.js'

/** The machines that are billing, and what they cost together. */
export function billLines(bills: readonly Bill[]): Line[] {
  const total = bills.reduce((sum, { usd_per_hour = 0 }) => sum + usd_per_hour, 0)
  return [
    ...table(['MACHINE', 'INSTANCE', 'TYPE', 'STATUS', 'AN HOUR', 'SO FAR', 'ENDS', 'GUARD'], bills.map(rowOf)),
    `Billing now: ${money(total)} an hour.`,
  ]
}

function rowOf(bill: Bill): Cell[] {
  const { name, instance = '', type = '', status, usd_per_hour, usd, deadline } = bill
  const amounts = [usd_per_hour, usd].map((amount) => (amount === undefined ? '' : money(amount)))
  return [name, instance, type, status, ...amounts, deadline === undefined ? '' : endOf(deadline), guardOf(bill)]
}

function endOf(deadline: string): Cell {
  const seconds = (Date.parse(deadline) - Date.now()) / 1000
  return seconds > 0 ? `in ${duration(seconds)}` : paint('red', 'overdue: run "remote reap"')
}

function guardOf({ guards, rented_by }: Bill): Cell {
  if (rented_by === 'not Stepbook') return "not Stepbook's"
  if (rented_by === 'another computer') return 'rented elsewhere'
  return guards.length > 0 ? guards.join(', ') : paint('red', 'none but "remote reap"')
}
