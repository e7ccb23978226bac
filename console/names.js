// The names that people type for cameras and zones.

export const NAME_RULES = { required: true, pattern: "[A-Za-z0-9_\\-]{1,64}", autocomplete: "off", autocapitalize: "none", title: "Letters, digits, - and _" };

/** A name has no spaces, and a question reads "back-door" as "back door". */
export function hyphenate(input) {
  const { value, selectionStart, selectionEnd } = input;
  if (!value.includes(" ")) return;
  input.value = value.replaceAll(" ", "-");
  input.setSelectionRange(selectionStart, selectionEnd);
}
