/* Displays a growing text. It follows the end of the text until the user selects a page. */
#ifndef TEXT_PAGER_H
#define TEXT_PAGER_H

void pager_clear_text(void);

/* `text` is UTF-8. At least the last 2,000 characters are kept. */
void pager_append_text(const char *text);

/* Selects the next page. After the last page, or the end of the text, comes the first page. */
void pager_advance_page(void);

/* Adds the current page to the view, in all free rows but `reserved_row_count`. */
void pager_draw_page(int reserved_row_count);

#endif
