package GraphQL::Subgraph::Engine::Perl;

use v5.36;

use Carp                      qw(croak);
use GraphQL::Error            ();
use GraphQL::Execution        ();
use GraphQL::Language::Parser qw(parse);
use GraphQL::Schema;
use GraphQL::Type::Object;
use GraphQL::Type::Scalar qw($String);
use GraphQL::Type::Union;

my %TYPE_HOOKS = map { $_ => 1 } qw(resolve_type is_type_of serialize parse_value);

sub new ($class, %args) {
    my $base = $args{schema} // _from_sdl($args{sdl});
    _attach($base, $_, $args{resolvers}{$_}) for sort keys %{ $args{resolvers} };

    my $service = GraphQL::Type::Object->new(name => '_Service', fields => { sdl => { type => $String->non_null } });
    my $sdl     = $args{sdl}->published;
    my $fields  = $base->query->fields;
    $fields->{_service}  = { type => $service->non_null, resolve => sub { return { sdl => $sdl } } };
    $fields->{_entities} = _entities_field($base, @args{qw(entity_types find)}) if @{ $args{entity_types} };

    my @roots  = map { $base->$_ ? ($_ => $base->$_) : () } qw(query mutation subscription);
    my $schema = GraphQL::Schema->new(@roots, types => $base->types, directives => $base->directives);
    return bless { schema => $schema, max_size => $args{document_cache_size}, documents => {}, order => [] }, $class;
}

sub _from_sdl ($sdl) {
    my $query     = $sdl->query_name;
    my $has_query = grep { $_ eq $query } $sdl->names('type');
    my $ast       = parse($sdl->executable . ($has_query ? q{} : "\ntype $query { _service: String }"));

    # graphql-perl dies on a default that is an enum value, unless that is a string.
    for my $field (map { values %{ $_->{fields} // {} } } @{$ast}) {
        $_->{default_value} = _plain($_->{default_value})
            for grep { exists $_->{default_value} } $field, values %{ $field->{args} // {} };
    }
    return GraphQL::Schema->from_ast($ast);
}

sub _plain ($value) {
    return ${ ${$value} }                                           if ref $value eq 'REF';
    return [ map { _plain($_) } @{$value} ]                         if ref $value eq 'ARRAY';
    return { map { $_ => _plain($value->{$_}) } keys %{$value} } if ref $value eq 'HASH';
    return $value;
}

sub _attach ($schema, $name, $resolvers) {
    my $type = $schema->name2type->{$name} // croak "resolvers names $name, which is no type of the schema";
    for my $key (sort keys %{$resolvers}) {
        my $field = $type->can('fields') && $type->fields->{$key};
        croak "resolvers names $name.$key, which is no field of the schema" if !$field && !$TYPE_HOOKS{$key};
        ($field ? $field->{resolve} : $type->{$key}) = $resolvers->{$key};
    }
    return;
}

sub _entities_field ($schema, $names, $find) {
    my $identity = sub ($value, @) { return $value };
    my $any      = GraphQL::Type::Scalar->new(name => '_Any', serialize => $identity, parse_value => $identity);

    # The list is completed in order, so types go by position: one object may stand for entities of two types.
    my $entity = GraphQL::Type::Union->new(
        name         => '_Entity',
        types        => [ map { $schema->name2type->{$_} // croak "The schema lacks the SDL's type $_" } @{$names} ],
        resolve_type => sub ($, $, $info, @) { return shift @{ $info->{entity_types} } },
    );
    my $resolve = sub ($, $args, $context, $info) {
        my @found = $find->($args->{representations}, $context, $info);
        $info->{entity_types} = [ map { $_->{type} // () } @found ];
        return [ map { exists $_->{error} ? GraphQL::Error->coerce($_->{error}) : $_->{entity} } @found ];
    };
    my $args = { representations => { type => $any->non_null->list->non_null } };
    return { type => $entity->list->non_null, args => $args, resolve => $resolve };
}

sub schema ($self) {
    return $self->{schema};
}

sub execute ($self, $request, $root, $context) {
    my $document = eval { $self->_document($request->{query}) }
        or return { errors => [ GraphQL::Error->coerce($@)->to_json ] };
    return GraphQL::Execution::execute($self->{schema}, $document, $root, $context, @{$request}{qw(variables operationName)});
}

# Parsing takes most of a small request's time. The oldest documents make room for a new one.
sub _document ($self, $text) {
    my ($documents, $order) = @{$self}{qw(documents order)};
    return $documents->{$text} if $documents->{$text};
    my $document = parse($text);
    return $document if length $text > $self->{max_size};
    push @{$order}, $text;
    $self->{size} += length $text;
    while ($self->{size} > $self->{max_size}) {
        $self->{size} -= length $order->[0];
        delete $documents->{ shift @{$order} };
    }
    return $documents->{$text} = $document;
}

1;

__END__

=head1 NAME

GraphQL::Subgraph::Engine::Perl - runs a subgraph on graphql-perl

=head1 DESCRIPTION

Internal to L<GraphQL::Subgraph>, whose default engine it is.

=cut
