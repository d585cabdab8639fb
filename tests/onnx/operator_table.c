/* Prints the table of operators in docs/onnx.md, from the importer's own. */
#include <stdio.h>

#include "frontend/onnx/rule.h"

static void print_rule(const tl_onnx_rule *rule)
{
    fputs(rule->name, stdout);
    for (int k = 0, listed = 0; k < 32; k++)
        if (tl_onnx_in_set(rule->known, k))
            printf(listed++ ? ", %d" : " (%d", k);
    fputs(rule->known ? ")" : "", stdout);
}

int main(void)
{
    puts("| Kind | Operators |\n|---|---|");
    for (const tl_onnx_family *family = tl_onnx_families; family->title; family++) {
        if (family->domain)
            printf("| %s (`%s`) | ", family->title, family->domain);
        else
            printf("| %s | ", family->title);
        for (const tl_onnx_rule *rule = family->rules; rule->name; rule++) {
            print_rule(rule);
            fputs(rule[1].name ? ", " : " |\n", stdout);
        }
    }
    return 0;
}
