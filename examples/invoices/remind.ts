import type { Context } from "stepwell";

interface Page {
  items: { id: string }[];
  next: number | null;
}

/** Sends a reminder for each overdue invoice, page by page, and returns how many there were. */
export async function remindAll(_input: unknown, { tools }: Context): Promise<number> {
  let count = 0;
  for (let from: number | null = 0; from !== null; ) {
    const response = await fetch(`http://api.grant/invoices?overdue=true&limit=8&from=${from}`);
    if (!response.ok) throw new Error(`the list of invoices was answered ${response.status}`);
    const page: Page = await response.json();
    await Promise.all(page.items.map(({ id }) => tools.remind({ id })));
    count += page.items.length;
    from = page.next;
  }
  return count;
}
