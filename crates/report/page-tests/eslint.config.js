import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the globals, and checks this.
      "no-undef": "off",
      "eqeqeq": ["error", "always", { null: "ignore" }],
      "max-len": ["error", { code: 120 }],
      "prefer-const": "error",
    },
  },
];
