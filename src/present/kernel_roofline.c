#include "present/kernel_roofline.h"

/* Both axes are logarithmic. */
enum { ROWS = 8, COLUMNS = 40, RIDGE_COLUMN = 28, COLUMNS_A_ROW = 3 };

static struct brief rate(double per_s, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P" };
	size_t prefix = 0;
	for (; per_s >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++)
		per_s /= 1000;
	struct brief brief;
	snprintf(brief.text, sizeof(brief.text), "%.3g %s%s/s", per_s, prefixes[prefix], unit);
	return brief;
}

static int cell_of(double position, int count)
{
	return (int)fmin(fmax(round(position), 0), count - 1);
}

static void print_chart(FILE *out, const struct roofline *roofline)
{
	double ridge = roofline->peak_flops_per_s / roofline->peak_bytes_per_s;
	double below = log2(roofline->peak_flops_per_s / roofline->flops_per_s);
	/* A row is one doubling, or more if the kernel would fall off the chart. */
	double left = log2(ridge / roofline->flops_per_byte);
	double step = fmax(1, ceil(fmax(below, left) / (ROWS - 1)));
	int point_row = cell_of(below / step, ROWS);
	int point_column = cell_of(RIDGE_COLUMN - left / step * COLUMNS_A_ROW, COLUMNS);
	for (int row = 0; row < ROWS; row++) {
		int roof = RIDGE_COLUMN - row * COLUMNS_A_ROW;
		int last = row ? MAX(roof, row == point_row ? point_column : 0) : COLUMNS - 1;
		fprintf(out, "  %12s │", row ? "" : rate(roofline->peak_flops_per_s, "FLOP").text);
		for (int column = 0; column <= last; column++) {
			if (row == point_row && column == point_column)
				fprintf(out, "%s●%s", text_ink(out, INK_HOT),
					text_ink(out, INK_PLAIN));
			else if (row)
				fputs(column == roof ? "╱" : " ", out);
			else
				fputs(column >= roof ? "─" : " ", out);
		}
		fputc('\n', out);
	}
	fprintf(out, "  %12s └", "");
	for (int column = 0; column < COLUMNS; column++)
		fputs(column == RIDGE_COLUMN ? "┬" : "─", out);
	fprintf(out, "\n  %14s%-*s%.3g FLOP a byte\n", "", RIDGE_COLUMN, "log scales", ridge);
}

void kernel_roofline_print(FILE *out, const struct roofline *roofline)
{
	if (isnan(roofline->flops) || isnan(roofline->bytes_per_s))
		return;
	fprintf(out, "\n%sRoofline%s (%s)\n  ", text_ink(out, INK_BOLD), text_ink(out, INK_PLAIN),
		roofline->precision ? roofline->precision : "no floating-point work");
	if (roofline->precision)
		fprintf(out, "%s and ", rate(roofline->flops_per_s, "FLOP").text);
	fprintf(out, "%s of device memory", rate(roofline->bytes_per_s, "B").text);
	if (!isnan(roofline->peak_bytes_per_s))
		fprintf(out, ", whose peak is %s", rate(roofline->peak_bytes_per_s, "B").text);
	fputc('\n', out);
	if (!roofline->precision || !(roofline->roof_flops_per_s > 0))
		return;
	if (isfinite(roofline->flops_per_byte))
		fprintf(out, "  At %.*f FLOP a byte it", roofline->flops_per_byte < 10 ? 2 : 0,
			roofline->flops_per_byte);
	else
		fputs("  It", out);
	fprintf(out, " reaches %.0f%% of the %s roof\n",
		100 * roofline->flops_per_s / roofline->roof_flops_per_s,
		roofline->roof_flops_per_s < roofline->peak_flops_per_s ? "memory" : "compute");
	print_chart(out, roofline);
}
